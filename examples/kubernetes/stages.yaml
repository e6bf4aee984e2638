version: 1
checkpoint_exclude: [.cluster, .home]  # etcd's data and run.py's providers are no part of the configuration

stages:
  - name: cluster
    description: etcd, the API server and the controller manager
    targets: [terraform_data.cluster]
    wait:
      - command: kubectl --kubeconfig .cluster/kubeconfig get --raw /readyz
        timeout: 1m

  - name: platform
    description: A namespace, a CRD and a helm chart
    targets: [kubernetes_namespace_v1.shop, kubernetes_manifest.widget_crd, "helm_release.*"]

  - name: workloads
    description: A custom resource, and as many workers as the cluster says
    targets: rest
