provider "kubernetes" {
  host                   = terraform_data.cluster.output.server
  cluster_ca_certificate = terraform_data.cluster.output.certificate
  token                  = terraform_data.cluster.output.token
}

provider "helm" {
  kubernetes = {
    host                   = terraform_data.cluster.output.server
    cluster_ca_certificate = terraform_data.cluster.output.certificate
    token                  = terraform_data.cluster.output.token
  }
}
