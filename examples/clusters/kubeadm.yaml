# yaml-language-server: $schema=../../schemas/cluster.json
# Stacked kubeadm: every master runs its own etcd, on its root disk, and joins by itself.
# requorum removes the dead member, which kubeadm join waits for. There is no agent.
version: 1
name: kubeadm
mode: remove-only
dry_run: true # Read `requorum plan`, then remove this line.
groups: [kubeadm-masters]
dns: # Leave this out if a load balancer is in front of the API servers.
  zone_id: Z0123456789
  api: api.internal.example.com
etcd:
  main:
    secret: requorum/kubeadm/etcd
kubernetes:
  secret: requorum/kubeadm/kubeconfig
