"""`agglom bench`: times agglom and its peers on the same work, and checks every answer."""
