"""Grand Challenge's side of the image: where its files go, and the checks that it and PI-CAI make."""
