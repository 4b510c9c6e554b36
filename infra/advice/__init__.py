"""Help with writing a recipe, from one local table. Nothing here runs in a job."""
