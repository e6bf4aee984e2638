"""What a team could share: journals, checkpoints, configuration snapshots and facts about each deployment."""
