package render

import (
	"maps"
	"slices"
)

// Templates can change their values, so each run needs a copy of its own. For a large chart, that copy
// takes longer than most modes do. So a run notes what it changes, undoes that when it ends, and leaves
// its copies of the top-level tables to later runs, which share most of those tables.

// spare is a copy of a table of merged values that no run is using.
type spare struct {
	// original stays alive with the copy, so that no other table can come to have its identity.
	original, copied map[string]any
	bytes            int
}

// borrow returns a copy of merged values for the run alone.
func (r *run) borrow(values map[string]any) map[string]any {
	own := make(map[string]any, len(values))
	for key, value := range values {
		table, _ := value.(map[string]any)
		if len(table) == 0 {
			own[key] = deepCopy(value)
			continue
		}
		s, found := r.engine.spares.Take(identity(table))
		if !found {
			s = spare{table, CopyValues(table), bytesOf(table)}
		}
		r.borrowed = append(r.borrowed, s)
		own[key] = s.copied
	}
	return own
}

// giveBack leaves the run's copies to other runs, as they were before it.
func (r *run) giveBack() {
	if r.changes.gaveUp() {
		return
	}
	for _, undo := range slices.Backward(r.changes.undo) {
		undo()
	}
	for _, s := range r.borrowed {
		r.engine.spares.Put(identity(s.original), s, s.bytes)
	}
}

// changeLog can undo what templates have done to maps. No template function changes a list of values.
type changeLog struct {
	undo []func()
	// savedMaps counts the maps that were saved whole.
	savedMaps int
}

// Past these bounds, new copies cost less than the log. They also end the walk of a map that holds itself.
const (
	maxChanges   = 1 << 14
	maxSavedMaps = 256
)

func (l *changeLog) gaveUp() bool { return len(l.undo) > maxChanges || l.savedMaps > maxSavedMaps }

// beforeSet notes an entry that is about to be set or deleted.
func (l *changeLog) beforeSet(table map[string]any, key string) {
	if l.gaveUp() {
		return
	}
	old, existed := table[key]
	l.undo = append(l.undo, func() {
		if existed {
			table[key] = old
		} else {
			delete(table, key)
		}
	})
}

// beforeMerge saves a map and all the maps below it. A merge can change any of them, even in a source.
func (l *changeLog) beforeMerge(table map[string]any) {
	if table == nil || l.gaveUp() {
		return
	}
	l.savedMaps++
	old := maps.Clone(table)
	l.undo = append(l.undo, func() {
		clear(table)
		maps.Copy(table, old)
	})
	for _, value := range table {
		l.beforeMerge(asMap(value))
	}
}
