"""etcd's files on a volume: reading them, setting them aside, restoring them."""
