package render

import (
	"reflect"
	"slices"

	"helm.sh/helm/v3/pkg/chartutil"
)

// A program that runs with a map as its dot leaves a memo, if all that it did was to read and
// print. The memo serves any later call, in this render or another, that would read the same.
// Upstream and its split share nearly all memos, and so do two sets of values that differ in one flag.
//
// What a program could read of its dot is known from its text. Where it hands part of that dot to
// another program, that one's reads are traced back by the identity of the maps.
// A program can only change what it reads whole, so a change shows as a digest that no longer holds.

// memoKey groups the memos of a program: by the instance's folder where the dot is its scope, and else
// by what the program itself reads of the dot.
type memoKey struct {
	program *program
	folder  string
	dot     digest
}

type memo struct {
	text         rope
	observations []observation
	// callees are the named templates that ran, and inner are the memos of those that had the scope as their dot.
	callees []callee
	inner   []*memo
	// onScope is set when the dot was the scope.
	onScope bool
	// readsTemplate is set when the memo may depend on .Template, which changes within a render.
	readsTemplate bool
}

// observation is the digest of what was read at one place in the dot.
type observation struct {
	at     *place
	reads  *reads
	digest digest
}

type callee struct {
	name    string
	program *program
}

// place is a path in the dot. The dot itself is nil.
type place struct {
	above *place
	key   string
}

func (p *place) in(dot any) any {
	if p == nil {
		return dot
	}
	return asMap(p.above.in(dot))[p.key]
}

func (p *place) path() []string {
	if p == nil {
		return nil
	}
	return append(p.above.path(), p.key)
}

// asMap returns a map of either type that templates can change, or nil.
func asMap(value any) map[string]any {
	if values, ok := value.(chartutil.Values); ok {
		return values
	}
	table, _ := value.(map[string]any)
	return table
}

func identity(table map[string]any) uintptr { return reflect.ValueOf(table).Pointer() }

// recording is a memo in the making.
type recording struct {
	memo
	// places says where in the dot the maps are that a program holds and may pass on.
	places map[uintptr][]*place
	// latest is the memo of the last call that left or used one.
	latest *memo
	// spoiled is set once the output may depend on more than the observations.
	spoiled bool
}

// readsAll is what a program reads of a value that it may look at whole.
var readsAll = &reads{whole: true}

// observe notes that a program reads this of the value at a place.
func (c *recording) observe(value any, at *place, r *reads) {
	if r.whole && at == nil {
		c.spoiled = true // A whole scope differs in nearly every call.
		return
	}
	for _, known := range c.observations {
		if known.at == at && known.reads == r {
			return
		}
	}
	var d digester
	c.observations = append(c.observations, observation{at, r, d.parts(value, r)})
	c.spoiled = c.spoiled || d.gaveUp
	c.readsTemplate = c.readsTemplate || mayReadTemplate(at, r)
	c.notePlaces(value, at, r)
}

func mayReadTemplate(at *place, r *reads) bool {
	leadsThere := func(key string) bool { return key != "Values" && key != "Release" && key != "Chart" }
	if at != nil {
		return leadsThere(at.path()[0])
	}
	return slices.ContainsFunc(r.fields, func(field *reads) bool {
		return leadsThere(field.key) && field.key != "Capabilities" && field.key != "Files"
	})
}

// notePlaces remembers the places of the maps below a value that the program gets hold of.
func (c *recording) notePlaces(value any, at *place, r *reads) {
	table, ok := tableOf(value, r)
	if !ok || r.whole {
		return
	}
	for _, field := range r.fields {
		below := asMap(table[field.key])
		if below == nil || field.whole {
			continue
		}
		here := &place{at, field.key}
		known := c.places[identity(below)]
		isHere := func(p *place) bool { return slices.Equal(p.path(), here.path()) }
		if field.held && !slices.ContainsFunc(known, isHere) {
			c.places[identity(below)] = append(known, here)
			c.spoiled = c.spoiled || len(known) >= maxPlaces // Only a map that holds itself has that many.
		}
		c.notePlaces(below, here, field)
	}
}

// trace notes what a program reads of a dot that it was given by the recorded one.
func (c *recording) trace(dot any, r *reads) {
	if c.spoiled {
		return
	}
	if places := c.places[identity(asMap(dot))]; len(places) > 0 {
		for _, at := range places {
			c.observe(dot, at, r)
		}
		return
	}
	// The caller built this value, from what it read itself and from maps that it only passed on.
	table, ok := tableOf(dot, r)
	if !ok || r.whole {
		var w walk
		c.traceWhole(dot, &w)
		c.spoiled = c.spoiled || w.gaveUp
		return
	}
	for _, field := range r.fields {
		c.trace(table[field.key], field)
	}
}

func (c *recording) traceWhole(value any, w *walk) {
	table := asMap(value)
	list, _ := value.([]any)
	if table == nil && list == nil || c.spoiled || !w.enter() {
		return
	}
	defer w.leave()
	if places := c.places[identity(table)]; len(places) > 0 {
		for _, at := range places {
			c.observe(value, at, readsAll)
		}
		return
	}
	for _, item := range table {
		c.traceWhole(item, w)
	}
	for _, item := range list {
		c.traceWhole(item, w)
	}
}

func (c *recording) noteCallee(name string, p *program) {
	if !c.spoiled && !slices.Contains(c.callees, callee{name, p}) {
		c.callees = append(c.callees, callee{name, p})
	}
}

func (c *recording) noteInner(m *memo) {
	c.latest = m
	if !c.spoiled && !slices.Contains(c.inner, m) {
		c.inner = append(c.inner, m)
		c.readsTemplate = c.readsTemplate || m.readsTemplate
	}
}

// memoKeyOf returns where the memos of a call are kept, if the call can have any. A caller that is being
// recorded must learn what the call reads, and it can do that from a memo only if both have the scope as their dot.
func (r *run) memoKeyOf(p *program, dot any) (memoKey, bool) {
	table := asMap(dot)
	switch caller := r.recording; {
	case table == nil || p.reads.whole:
		return memoKey{}, false
	case r.isScope(dot):
		return memoKey{program: p, folder: r.folder}, caller.spoiled || caller.onScope
	case !caller.spoiled || p.hasEffects.Load():
		return memoKey{}, false
	}
	var d digester
	key := memoKey{program: p, dot: d.parts(dot, p.reads)}
	return key, !d.gaveUp
}

// recall returns what a program prints, from a memo if one holds, and else leaves a memo if it can.
func (r *run) recall(key memoKey, name string, dot any) (rope, error) {
	known, _ := r.engine.memos.Get(key)
	caller := r.recording
	for _, m := range known {
		if r.holds(m, dot) {
			caller.noteInner(m)
			return m.text, nil
		}
	}

	c := &recording{places: map[uintptr][]*place{identity(asMap(dot)): {nil}}}
	c.onScope = key.folder != ""
	c.observe(dot, nil, key.program.reads)
	epoch := r.epoch
	r.recording = c
	text, err := r.capture(name, key.program, dot)
	r.recording = caller

	m := new(c.memo)
	m.text = text
	if err != nil || c.spoiled || r.epoch != epoch && !r.holds(m, dot) {
		caller.spoiled = true
		caller.latest = nil
		key.program.hasEffects.Store(true)
		return text, err
	}
	caller.noteInner(m)
	r.remember(key, known, m)
	return text, nil
}

// maxMemos is how many memos a program keeps. The first stays, since it is for the default values.
const maxMemos = 6

func (r *run) remember(key memoKey, known []*memo, m *memo) {
	kept := slices.Insert(slices.Clone(known), min(1, len(known)), m)
	kept = kept[:min(len(kept), maxMemos)]
	size := 0
	for _, m := range kept {
		const bytesPerNote = 64
		size += len(m.text.short) + bytesPerNote*(2+len(m.observations)+len(m.callees))
		for _, long := range m.text.long {
			size += len(long.text) / sharing
		}
	}
	r.engine.memos.Put(key, kept, size)
}

// holds tells whether a memo's program would read now what it read then.
func (r *run) holds(m *memo, dot any) bool {
	if r.heldAt[m] == r.epoch {
		return true
	}
	for _, c := range m.callees {
		if r.programs[c.name] != c.program {
			return false
		}
	}
	for _, inner := range m.inner {
		if !r.holds(inner, dot) {
			return false
		}
	}
	for _, o := range m.observations {
		var d digester
		if d.parts(o.at.in(dot), o.reads) != o.digest || d.gaveUp {
			return false
		}
	}
	if m.onScope && !m.readsTemplate {
		r.heldAt[m] = r.epoch
	}
	return true
}

// ValuesRead returns paths in its chart's values that the template could read to their end, or whole.
// It knows none for a template that changes values, draws random ones or looks at the cluster.
func (o Output) ValuesRead() [][]string {
	var paths [][]string
	var add func(path []string, r *reads)
	add = func(path []string, r *reads) {
		if len(path) > 0 && path[0] != "Values" {
			return
		}
		if len(path) > 0 && (r.whole || len(r.fields) == 0) {
			paths = append(paths, path[1:])
		}
		for _, field := range r.fields {
			add(slices.Concat(path, []string{field.key}), field)
		}
	}
	seen := map[*memo]bool{nil: true}
	for queue := []*memo{o.memo}; len(queue) > 0; queue = queue[1:] {
		if m := queue[0]; !seen[m] {
			seen[m] = true
			queue = append(queue, m.inner...)
			for _, observed := range m.observations {
				add(observed.at.path(), observed.reads)
			}
		}
	}
	return paths
}

// noteMerge notes that the running program reads these maps whole, and may change any of them.
func (r *run) noteMerge(into map[string]any, from []map[string]any) {
	for _, table := range append([]map[string]any{into}, from...) {
		r.recording.trace(table, readsAll)
		r.changes.beforeMerge(table)
	}
	r.epoch++
}
