package chartfile

// RepositoryIn returns the repository that a parent names for its companion, or "".
func (c *Companion) RepositoryIn(parent *Chart) string {
	for _, dependency := range parent.Helm.Metadata.Dependencies {
		if dependency.Name == c.Name() {
			return dependency.Repository
		}
	}
	return ""
}
