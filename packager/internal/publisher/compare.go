package publisher

import (
	"context"
	"reflect"
	"slices"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/render"
	"github.com/crdsplit/crdsplit/packager/internal/splitter"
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

// HasOptionsOf reports whether a parent or a shared chart of an earlier release says that it was made as
// the draft was. The draft's options had crdValues.
func (d *Draft) HasOptionsOf(archive []byte, crdValues splitter.Values) bool {
	ours, theirs := statedOptions(d.parent().content.Archive), statedOptions(archive)
	// Where crdValues give no CRD, each release searches in its own way for values that turn some on.
	hasSearched := len(ours.CRDValues) > 0 && render.JSON(ours.CRDValues) != render.JSON(crdValues)
	if hasSearched && mayHaveFound(theirs.CRDValues, ours.CRDValues, crdValues) {
		theirs.CRDValues = ours.CRDValues
	}
	return reflect.DeepEqual(ours, theirs)
}

// mayHaveFound reports whether a search that began with the given values could end with theirs, where this
// release's ended with ours. Beyond ours it admits only booleans, which put no text of their own into a CRD.
func mayHaveFound(theirs, ours, given map[string]any) bool {
	for key := range given {
		if _, kept := theirs[key]; !kept {
			return false
		}
	}
	for key, value := range theirs {
		_, isGiven := given[key]
		_, isBoolean := value.(bool)
		if reflect.DeepEqual(value, ours[key]) || isBoolean && !isGiven {
			continue
		}
		theirsBelow, isTable := value.(map[string]any)
		oursBelow, _ := ours[key].(map[string]any)
		givenBelow, isGivenTable := given[key].(map[string]any)
		if !isTable || isGiven && !isGivenTable || !mayHaveFound(theirsBelow, oursBelow, givenBelow) {
			return false
		}
	}
	return true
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
