"""What the incidents' scenarios are written with, and the triggers and criteria that several of them use."""
