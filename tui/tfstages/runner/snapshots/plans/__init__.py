"""Plans of older files that change only what is named: some instances, some removals, or the outputs."""
