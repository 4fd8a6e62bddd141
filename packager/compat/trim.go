package compat

// trim returns a CRD without its comments and most of its descriptions, which never count but
// are most of what differs between two copies. It gives up unless the CRD is plain block YAML.
func trim(document []byte) (kept []byte, ok bool) {
	const outside = -1
	kept = make([]byte, 0, len(document)/2)
	// verbatim is the column of the key whose value is being copied with its descriptions.
	verbatim := outside
	for rest := document; len(rest) > 0; {
		e, ok := nextEntry(rest)
		if !ok || e.isFlow() && !simpleFlow.Match(e.value) {
			return nil, false
		}
		rest = rest[len(e.text):]
		if e.indent == blank {
			continue
		}
		if e.indent < verbatim || e.indent == verbatim && e.dashes == 0 {
			verbatim = outside
		}
		isDescription := string(e.key) == "description" && e.value != nil && !e.isFlow() && e.dashes == 0
		// Dropping the only key of a mapping would turn it into null, so another must follow.
		if verbatim == outside && isDescription && indentOf(rest) == e.indent && startsWithKey(rest) {
			continue
		}
		if verbatim == outside && descriptionsMatterUnder(e.key) {
			verbatim = e.column
		}
		kept = append(kept, e.text...)
	}
	return kept, true
}

// descriptionsMatterUnder reports whether "description" is data below a key, or is a keyword
// that the API server may forbid there.
func descriptionsMatterUnder(key []byte) bool {
	switch string(key) {
	case "default", "enum", "example", "allOf", "anyOf", "oneOf", "not", "metadata":
		return true
	}
	return false
}
