"""Provides the sandbox's StorageClasses, with a provisioner and a CSI driver."""
