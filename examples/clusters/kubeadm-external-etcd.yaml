# yaml-language-server: $schema=../../schemas/cluster.json
# kubeadm with external etcd. The agent runs on the etcd hosts. The API masters get their DNS
# record, CSR approval and Node clean-up.
version: 1
name: kubeadm-external-etcd
mode: managed
dry_run: true # Read `requorum plan`, then remove this line.
groups:
  - {name: external-etcd, role: etcd}
  - {name: external-masters, role: control-plane}
slots: [a, b, c]
dns:
  zone_id: Z0123456789
  api: api.internal.example.com
etcd:
  main:
    host: etcd-{slot}.internal.example.com
    secret: requorum/kubeadm-external-etcd/etcd
    volume:
      tags:
        etcd-seat: external/{slot}
      size: 20GiB
kubernetes:
  secret: requorum/kubeadm-external-etcd/kubeconfig
