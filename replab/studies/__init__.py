"""The ways to give replab code. Each is thin, and hands composed jobs to the one planner."""
