package compat

import (
	"slices"

	apiversion "k8s.io/apimachinery/pkg/version"

	"github.com/crdsplit/crdsplit/internal/apiserver"
)

// Without a webhook, the API server converts an object by pruning it to the other version's
// schema. This file finds what is lost that way, which can happen although no schema changed.

// storage reports a new storage version, and the stored fields that it does not keep.
func (f findings) storage(before, after *spec) {
	was, is := storageOf(before), storageOf(after)
	if was.version == nil || is.version == nil || was.Name == is.Name {
		return
	}
	f.in(is.Name).add(StorageVersionChanged, "storage version changed from %s to %s", was.Name, is.Name)
	if apiserver.HasWebhook(after) {
		return
	}
	reported := f.lostPaths()
	for _, loss := range f.lossesBetween(was, is) {
		if !reported[place{was.Name, loss.Path}] {
			loss.Version = was.Name
			loss.Detail = "not kept by " + is.Name + ", the new storage version, and no webhook converts it"
			*f.changes = append(*f.changes, loss)
		}
	}
}

// gaps reports the fields in which a served version and the storage version newly differ.
func (f findings) gaps(before, after *spec) {
	oldStorage, storage := storageOf(before), storageOf(after)
	if apiserver.HasWebhook(after) || oldStorage.version == nil || storage.version == nil {
		return
	}
	reported := f.lostPaths()
	oldVersions := versionsOf(before)
	for i := range after.Versions {
		served := view{after, &after.Versions[i]}
		if !served.Served || served.Storage {
			continue
		}
		oldServed := view{before, oldVersions[served.Name]}
		wasServed := oldServed.version != nil && oldServed.Served
		if wasServed && f.sameSchema(oldServed, served) && f.sameSchema(oldStorage, storage) {
			continue
		}
		var knownErased, knownUnstored []string
		if wasServed {
			knownErased = f.pathsLost(oldStorage, oldServed)
			knownUnstored = f.pathsLost(oldServed, oldStorage)
		}
		here := f.in(served.Name)

		// Old versions often miss out on new fields, which no stored object has yet. That
		// is a loss only if clients, which use the preferred version, would write through it.
		inUse := f.pathsLost(oldStorage, served)
		for _, path := range missing(f.pathsLost(storage, served), knownErased) {
			switch {
			case reported[place{served.Name, path}]:
			case slices.Contains(inUse, path) || isPreferred(served):
				here.at(path).add(VersionLacksField, "missing here, but stored by %s", storage.Name)
			default:
				here.at(path).add(OtherChange, "new in %s, and missing from this older version", storage.Name)
			}
		}
		for _, path := range missing(f.pathsLost(served, storage), knownUnstored) {
			if !reported[place{oldStorage.Name, path}] {
				here.at(path).add(VersionLacksField, "missing from %s, so never stored", storage.Name)
			}
		}
	}
}

func storageOf(crd *spec) view { return view{crd, apiserver.StorageVersion(crd)} }

func (f findings) sameSchema(a, b view) bool {
	return sameFold(schemaOf(a.version), schemaOf(b.version))
}

// isPreferred reports whether a served version is the one that clients use unless told otherwise.
func isPreferred(served view) bool {
	return !slices.ContainsFunc(served.crd.Versions, func(other version) bool {
		return other.Served && apiversion.CompareKubeAwareVersionStrings(other.Name, served.Name) > 0
	})
}

// lossesBetween returns what an object of one version loses when it is pruned as another.
func (f findings) lossesBetween(from, to view) []Change {
	f.changes = new([]Change)
	f.object(from, to)
	return filter(*f.changes, func(change Change) bool { return change.LosesData })
}

func (f findings) pathsLost(from, to view) (paths []string) {
	for _, loss := range f.lossesBetween(from, to) {
		paths = append(paths, loss.Path)
	}
	return slices.Compact(paths)
}

// place is a field of one version.
type place struct{ version, path string }

// lostPaths returns the places whose loss has been reported so far.
func (f findings) lostPaths() map[place]bool {
	lost := map[place]bool{}
	for _, change := range *f.changes {
		if change.LosesData {
			lost[place{change.Version, change.Path}] = true
		}
	}
	return lost
}
