# yaml-language-server: $schema=../../schemas/cluster.json
# kops, where etcd-manager owns the membership and takes the first free volume with the right tags.
# requorum keeps stale copies out of its sight. There is no agent.
version: 1
name: kops
mode: volume-guard
dry_run: true # Read `requorum plan`, then remove this line.
groups:
  - {name: control-plane-eu-west-1a.masters.k8s.example.com, slot: a}
  - {name: control-plane-eu-west-1b.masters.k8s.example.com, slot: b}
  - {name: control-plane-eu-west-1c.masters.k8s.example.com, slot: c}
slots: [a, b, c]
etcd:
  main:
    host: etcd-{slot}.internal.k8s.example.com
    client_port: 4001
    peer_port: 2380
    secret: requorum/kops/etcd-main
    volume:
      tags:
        k8s.io/etcd/main: "{slot}/*"
        kubernetes.io/cluster/k8s.example.com: owned
  events:
    host: etcd-events-{slot}.internal.k8s.example.com
    client_port: 4002
    peer_port: 2381
    secret: requorum/kops/etcd-events
    volume:
      tags:
        k8s.io/etcd/events: "{slot}/*"
        kubernetes.io/cluster/k8s.example.com: owned
