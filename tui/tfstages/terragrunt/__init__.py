"""The only code that starts Terragrunt or knows its wording. Terragrunt evaluates its own language."""
