"""The numerical audit of Theorem 2.4. docs/theorem.md has the argument."""
