locals {
  tags = { Project = "shop", Environment = var.environment }
}

provider "aws" {
  region              = "us-east-1"
  allowed_account_ids = [var.account_id]
  s3_use_path_style   = true

  default_tags {
    tags = local.tags
  }
}

provider "aws" {
  alias               = "backup"
  region              = "us-west-2"
  allowed_account_ids = [var.account_id]
  s3_use_path_style   = true

  default_tags {
    tags = local.tags
  }
}
