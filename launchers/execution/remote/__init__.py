"""Back ends whose jobs run elsewhere and may outlive the terminal."""
