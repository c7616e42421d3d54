"""Pure steps from captures to tables, and the plan that runs the ones that are out of date."""
