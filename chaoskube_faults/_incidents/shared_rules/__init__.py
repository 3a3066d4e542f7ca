"""What the incidents' rules are written with, and the rules that several of them use. No replay imports it."""
