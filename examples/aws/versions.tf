terraform {
  required_version = ">= 1.10"

  required_providers {
    aws = { source = "hashicorp/aws", version = "~> 6.0" }
  }

  backend "s3" {
    bucket         = "shop-terraform-state"
    key            = "shop.tfstate"
    region         = "us-east-1"
    use_lockfile   = true
    use_path_style = true
  }
}
