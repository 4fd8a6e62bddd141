package publisher

import (
	"context"
	"reflect"
	"slices"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

// HasNamesOf reports whether a stored version's charts have the draft's names and version. A parent
// that states others would lead the check of its tags away from those that users pull.
func (d *Draft) HasNamesOf(stored *StoredVersion) bool {
	return slices.EqualFunc(d.charts, stored.charts, func(ours draftChart, theirs *storedChart) bool {
		return theirs.Name == ours.artifact.Name && theirs.Version == ours.artifact.Version
	})
}

// HasArchivesOf reports whether a stored version holds the draft's archives, in their places, and nothing else.
func (d *Draft) HasArchivesOf(stored *StoredVersion) bool {
	sameArchive := func(ours draftChart, theirs *storedChart) bool {
		return theirs.ChartDigest == ours.artifact.ChartDigest && holdsOneArchive(theirs.Manifest)
	}
	return d.HasNamesOf(stored) && slices.EqualFunc(d.charts, stored.charts, sameArchive)
}

// HasFilesOf downloads a stored version's archives, and reports whether they unpack to the draft's files.
func (d *Draft) HasFilesOf(ctx context.Context, stored *StoredVersion) (bool, error) {
	for _, chart := range d.charts {
		archive, err := stored.Pull(ctx, chart.artifact.Name)
		if err != nil {
			return false, err
		}
		ours, err := chartfile.Unpack(chart.content.Archive)
		if err != nil {
			return false, err
		}
		theirs, _ := chartfile.Unpack(archive) // What does not unpack has no files.
		if !reflect.DeepEqual(ours, theirs) {
			return false, nil
		}
	}
	return true, nil
}

// HasOptionsOf reports whether a parent or a shared chart says that it was made as the draft was.
func (d *Draft) HasOptionsOf(archive []byte) bool {
	return reflect.DeepEqual(statedOptions(d.parent().content.Archive), statedOptions(archive))
}

// statedOptions returns what a split chart says of the options that shaped it. They are zero for any
// other archive.
func statedOptions(archive []byte) shapingOptions {
	chart, err := chartfile.Load(archive)
	if err != nil {
		return shapingOptions{}
	}
	companion := chartfile.AsCompanion(chart)
	if companion == nil {
		companion = chartfile.CompanionOf(chart)
	}
	if companion == nil {
		return shapingOptions{}
	}
	return shapingOptions{
		CRDsName:          companion.Name(),
		Repository:        companion.RepositoryIn(chart),
		CRDValues:         companion.CRDValues,
		StripDescriptions: companion.StripDescriptions,
		SharedGroups:      sortedSet(companion.Only),
	}
}
