"""A local control plane: real etcd and Kubernetes, with AWS simulated."""
