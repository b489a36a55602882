"""Steps, narrow bumps and rare events, which the points that suit a posterior cannot show."""
