"""Staged Terraform and OpenTofu applies."""
