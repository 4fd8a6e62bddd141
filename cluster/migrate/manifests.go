package migrate

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"github.com/crdsplit/crdsplit/cluster/gitops"
)

// writeManifests makes the YAML with which Flux or Argo CD does the move.
func (p *Plan) writeManifests(ctx context.Context, move *Move) error {
	if !move.Switch && move.adoption == nil {
		return nil
	}
	// Flux may store the release in another namespace, and Argo CD stores none, so Helm can only install.
	parent, err := p.rehearseParent(ctx, move, "install", move.switchedValues(), "--take-ownership")
	if err != nil {
		return err
	}
	change := gitops.Change{
		Release:   move.release,
		Mirror:    p.opts.Mirror,
		PlainHTTP: p.opts.PlainHTTP,
		Chart:     move.Chart,
		Version:   move.parent.Version,
		Settings:  parent.settings,
	}
	if move.adoption != nil {
		if err := p.dropIdleValues(ctx, move); err != nil {
			return err
		}
		change.Companion = &gitops.Companion{
			Chart: move.parent.Companion, Release: move.Companion, Values: move.adoption.values,
		}
	}
	move.Manifests, err = gitops.Manifests(change)
	return err
}

// dropIdleValues keeps under parent.values only those that shape the CRDs. The manifests go into Git,
// and Flux may have read the release's values from a Secret.
func (p *Plan) dropIdleValues(ctx context.Context, move *Move) error {
	call := *move.adoption
	want, err := p.renderCompanion(ctx, move, call)
	if err != nil {
		return err
	}
	parent := call.values["parent"].(map[string]any)
	parent["values"], err = withSettings(parent["values"].(map[string]any)) // This makes a copy to prune.
	if err != nil {
		return err
	}
	prune(parent, []string{"values"}, func() bool {
		got, err := p.renderCompanion(ctx, move, call)
		return err == nil && reflect.DeepEqual(got, want)
	})
	return ctx.Err()
}

// prune deletes those of keys from values, and from the maps under them, without which isFine still holds.
// It tries half of the keys at a time, since few of them matter and each try runs Helm.
func prune(values map[string]any, keys []string, isFine func() bool) {
	if len(keys) == 0 {
		return
	}
	before := maps.Clone(values)
	for _, key := range keys {
		delete(values, key)
	}
	if isFine() {
		return
	}
	maps.Copy(values, before)

	if len(keys) > 1 {
		prune(values, keys[:len(keys)/2], isFine)
		prune(values, keys[len(keys)/2:], isFine)
	} else if inner, ok := values[keys[0]].(map[string]any); ok {
		prune(inner, slices.Sorted(maps.Keys(inner)), isFine)
	}
}
