# yaml-language-server: $schema=../../schemas/cluster.json
version: 1
name: prod
groups:
  - {name: prod-master-a, slot: a}
  - {name: prod-master-b, slot: b}
  - {name: prod-master-c, slot: c}
slots: [a, b, c]
dns:
  zone_id: Z0123456789 # The output HostedZoneIds of network.yaml.
etcd:
  main:
    host: etcd-{slot}.internal.example.com
    srv: [_etcd-server-ssl._tcp.internal.example.com]
    secret: requorum/prod/etcd-main
    volume:
      tags:
        Name: prod-etcd-{slot}
      size: 20GiB
