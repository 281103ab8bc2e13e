"""What the suites share: races between processes, their records, and the published report."""
