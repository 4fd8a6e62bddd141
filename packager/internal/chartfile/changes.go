package chartfile

import "bytes"

// Change is a file that two lists do not have alike. Its Data is the later one.
type Change struct {
	File
	// Added and Removed are both unset for a file that was edited.
	Added, Removed bool
}

// Changes returns the files that were added or edited, in the order of after, and then those that were removed.
func Changes(before, after []File) []Change {
	unmatched := make(map[string][]byte, len(before))
	for _, f := range before {
		unmatched[f.Name] = f.Data
	}
	var changes []Change
	for _, f := range after {
		data, existed := unmatched[f.Name]
		delete(unmatched, f.Name)
		if !existed || !bytes.Equal(data, f.Data) {
			changes = append(changes, Change{File: f, Added: !existed})
		}
	}
	for _, f := range before {
		if _, removed := unmatched[f.Name]; removed {
			changes = append(changes, Change{File: File{Name: f.Name}, Removed: true})
		}
	}
	return changes
}
