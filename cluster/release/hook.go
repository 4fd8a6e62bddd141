package release

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
)

// Step is a Helm command that runs from a stored revision.
type Step string

// The steps by which Helm could delete a CRD.
const (
	Uninstall Step = "uninstall"
	Rollback  Step = "rollback"
	Test      Step = "test"
)

// storedEvents gives the step that runs the hooks of an event. Those of an install or an upgrade come from
// a chart, so their stored copies never run again.
var storedEvents = map[string]Step{
	"pre-delete": Uninstall, "post-delete": Uninstall,
	"pre-rollback": Rollback, "post-rollback": Rollback,
	"test": Test,
}

// Hook is one document of a revision that Helm applies at some events.
type Hook struct {
	Kind     string   `json:"kind"`
	Events   []string `json:"events"`
	Manifest string   `json:"manifest"`
}

// deletedBy returns a step in which Helm would delete the CRDs of the hook, or "". Helm deletes a hook before
// or after it runs it, whatever the keep policy says, and spares only one whose own kind is a CRD's.
func (h Hook) deletedBy() Step {
	if h.Kind == crdKind {
		return ""
	}
	for _, step := range []Step{Uninstall, Rollback, Test} {
		if slices.ContainsFunc(h.Events, func(event string) bool { return storedEvents[event] == step }) {
			return step
		}
	}
	return ""
}

// editHooks replaces each stored hook with those that edit makes of it, and drops any that is left empty.
func (f fields) editHooks(edit func(hook fields) ([]fields, error)) error {
	if f["hooks"] == nil {
		return nil
	}
	var hooks, edited []fields
	if err := json.Unmarshal(f["hooks"], &hooks); err != nil {
		return err
	}
	for _, hook := range hooks {
		parts, err := edit(hook)
		if err != nil {
			return err
		}
		edited = append(edited, parts...)
	}
	isEmpty := func(hook fields) bool { return string(hook["manifest"]) == `""` }
	return f.set("hooks", slices.DeleteFunc(edited, isEmpty))
}

// disarm takes the CRDs out of a hook that would delete them. Each becomes a hook of its own that has no
// event, so that the revision still says which CRDs the release has.
func disarm(stored fields) ([]fields, error) {
	data, err := json.Marshal(stored)
	if err != nil {
		return nil, err
	}
	var hook Hook
	if err := json.Unmarshal(data, &hook); err != nil || hook.deletedBy() == "" {
		return []fields{stored}, err
	}

	hooks := []fields{stored}
	err = stored.editManifest(func(crd []byte) ([]byte, error) {
		idle := maps.Clone(stored)
		hooks = append(hooks, idle)
		delete(idle, "events")
		return nil, errors.Join(idle.set("kind", crdKind), idle.set("manifest", string(crd)))
	})
	return hooks, err
}
