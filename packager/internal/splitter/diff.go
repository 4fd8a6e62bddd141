package splitter

import "github.com/crdsplit/crdsplit/packager/compat"

// Documents returns the text of each CRD by name, for [compat.Compare].
func Documents(crds []CRD) compat.Set {
	set := make(compat.Set, len(crds))
	for _, crd := range crds {
		set[crd.Name] = crd.YAML
	}
	return set
}
