"""Repairs a self-managed Kubernetes control plane after an EC2 master is lost."""
