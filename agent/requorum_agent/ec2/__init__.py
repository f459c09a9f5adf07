"""The host that the agent has on EC2: the metadata service, EBS devices and systemd."""
