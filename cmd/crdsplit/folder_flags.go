package main

import (
	"github.com/Masterminds/semver/v3"
	"github.com/spf13/cobra"

	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/source"
)

// addFolderFlags adds the flags of helm package that change a chart's folder. The command must have --version.
func addFolderFlags(cmd *cobra.Command, folder *packager.FolderOptions) {
	flags := cmd.Flags()
	flags.Lookup("version").Usage += "; for a folder, the version to give it"
	flags.StringVar(&folder.AppVersion, "app-version", "", "the `appVersion` to give a folder")
	flags.BoolVarP(&folder.FetchDependencies, "dependency-update", "u", false,
		"fetch a folder's dependencies, at the versions in Chart.lock if it has one")
}

// settleFolderFlags gives --version to a folder, as helm package does, and refuses the other flags elsewhere.
func settleFolderFlags(chart *source.Ref, folder *packager.FolderOptions) error {
	isFolder := packager.Options{Chart: *chart}.FromFolder()
	if !isFolder && *folder != (packager.FolderOptions{}) {
		return usageErrorf("--app-version and -u need the path of a chart's folder")
	}
	// A range can only be a check of the version that the folder has.
	if _, err := semver.NewVersion(chart.Version); err == nil && isFolder {
		folder.Version = chart.Version
		chart.Version = ""
	}
	return nil
}
