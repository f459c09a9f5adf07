# yaml-language-server: $schema=../../schemas/cluster.json
# Plain etcd with the names etcd-0, etcd-1 and etcd-2, SRV records, and a group for each member.
version: 1
name: etcd-n
mode: managed
dry_run: true # Read `requorum plan`, then remove this line.
groups:
  - {name: etcd-0, slot: 0}
  - {name: etcd-1, slot: 1}
  - {name: etcd-2, slot: 2}
slots: [0, 1, 2]
dns:
  zone_id: Z0123456789
  ttl: 10s
etcd:
  main:
    host: etcd-{slot}.internal.example.com
    srv:
      - _etcd-server-ssl._tcp.internal.example.com
      - _etcd-client-ssl._tcp.internal.example.com
    secret: requorum/etcd-n/etcd
    version: "3.5"
    flags:
      quota-backend-bytes: 8589934592
    volume:
      tags:
        Name: etcd-{slot}-data
      policy: refuse
      size: 50GiB
