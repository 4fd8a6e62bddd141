package main

import (
	"github.com/spf13/cobra"

	"github.com/crdsplit/crdsplit/packager"
)

func init() {
	registerHints(
		hint{packager.ErrMissingDependency, "dependency-update", "for a folder, -u fetches it"},
		hint{packager.ErrNeedsCRDValues, "crd-values", "--crd-values takes them"},
		hint{packager.ErrName, "crds-name", "--crds-name gives the name"},
	)
}

// splitFlags shape a split and feed its proof.
type splitFlags struct {
	opts                    packager.SplitOptions
	values, sets, crdValues []string
}

func (f *splitFlags) add(cmd *cobra.Command) {
	f.addRendering(cmd)
	f.addCRDValues(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.opts.CRDsName, "crds-name", "", "`name` of the companion (default: NAME-crds)")
	flags.BoolVar(&f.opts.StripDescriptions, "strip-descriptions", false,
		"drop the CRDs' descriptions, for sets too large for Helm's release Secret")
}

func (f *splitFlags) addRendering(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringSliceVarP(&f.values, "values", "f", nil,
		"also render with the values in this `file`; they never enter a chart")
	flags.StringArrayVar(&f.sets, "set", nil, "also render with this `key=value`; it never enters a chart")
	flags.StringVar(&f.opts.KubeVersion, "kube-version", "",
		"Kubernetes `version` to render for (default: "+packager.DefaultKubeVersion+")")
	flags.StringSliceVarP(&f.opts.APIVersions, "api-versions", "a", nil, "API `versions` to add to .Capabilities")
}

func (f *splitFlags) addCRDValues(cmd *cobra.Command) {
	cmd.Flags().StringSliceVar(&f.crdValues, "crd-values", nil,
		"`file` of upstream values that choose the standalone companion's CRDs")
}

// options reads the files that the flags name. A flag that is wrong in itself is wrong usage.
func (f *splitFlags) options() (packager.SplitOptions, error) {
	opts := f.opts
	opts.Workers = workers
	if _, err := packager.ReadValues(nil, f.sets); err != nil {
		return opts, usageErrorf("--set: %w", err)
	}
	err := opts.Check()
	if err != nil {
		return opts, usageErrorf("%w", err)
	}
	opts.Values, err = packager.ReadValues(f.values, f.sets)
	if err != nil {
		return opts, err
	}
	opts.CRDValues, err = packager.ReadValues(f.crdValues, nil)
	return opts, err
}
