"""What the analysis found, as text, Markdown and JUnit XML."""
