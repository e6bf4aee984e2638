module "vpc" {
  source = "./modules/vpc"

  name  = "shop"
  cidr  = "10.20.0.0/16"
  zones = ["us-east-1a", "us-east-1b"]
}

resource "aws_route_table" "public" {
  vpc_id = module.vpc.id

  route {
    cidr_block = "0.0.0.0/0"
    gateway_id = module.vpc.gateway_id
  }
}

# The ids are unknown until the subnets exist, so a single `terraform apply` stops at "Invalid for_each argument".
resource "aws_route_table_association" "public" {
  for_each = toset(module.vpc.public_subnet_ids)

  subnet_id      = each.value
  route_table_id = aws_route_table.public.id
}

resource "aws_security_group" "web" {
  name        = "shop-web"
  description = "The load balancer"
  vpc_id      = module.vpc.id

  dynamic "ingress" {
    for_each = var.web_ports

    content {
      description = "Port ${ingress.value} from anywhere"
      protocol    = "tcp"
      from_port   = ingress.value
      to_port     = ingress.value
      cidr_blocks = ["0.0.0.0/0"]
    }
  }

  egress {
    protocol    = "-1"
    from_port   = 0
    to_port     = 0
    cidr_blocks = ["10.20.0.0/16"]
  }
}

resource "aws_security_group" "worker" {
  name        = "shop-worker"
  description = "The order worker"
  vpc_id      = module.vpc.id

  egress {
    description = "AWS APIs"
    protocol    = "tcp"
    from_port   = 443
    to_port     = 443
    cidr_blocks = ["0.0.0.0/0"]
  }
}

output "vpc_id" {
  value = module.vpc.id
}
