"""The pictures that are most worth a person's time, and the page on which they are labelled."""
