package versions

import "github.com/Masterminds/semver/v3"

// Admits reports whether a version is in a range, which may itself be one version. An empty range admits all.
func Admits(versions, version string) bool {
	if versions == "" || versions == version {
		return true
	}
	constraint, rangeErr := semver.NewConstraint(versions)
	parsed, versionErr := semver.NewVersion(version)
	return rangeErr == nil && versionErr == nil && constraint.Check(parsed)
}
