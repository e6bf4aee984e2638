# The bundled example. It needs no provider, network or credentials.
dir: examples/demo

stages:
  - name: cluster
    description: Network and control plane
    targets: [terraform_data.network, terraform_data.cluster]
  - name: providers
    description: Add-ons that the cluster asks for
    targets: terraform_data.addon
  - name: workloads
    description: What runs on the add-ons
    targets: rest
