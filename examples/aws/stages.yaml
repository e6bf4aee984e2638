version: 1

stages:
  - name: network
    description: The VPC and its subnets
    targets: [module.vpc]

  - name: data
    description: The key, the buckets, the queue and the database's password
    targets: ["aws_kms_*", "aws_s3_*", "aws_sqs_*", "aws_secretsmanager_*"]

  - name: app
    description: Routes for each subnet, security groups, settings and the worker
    targets: rest
