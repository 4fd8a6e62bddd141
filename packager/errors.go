package packager

import (
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
	"github.com/crdsplit/crdsplit/packager/internal/split"
	"github.com/crdsplit/crdsplit/packager/internal/splitter"
	"github.com/crdsplit/crdsplit/packager/internal/worker"
)

// The reasons why a chart cannot be split, for [errors.Is].
var (
	// ErrInvalid marks input that is not a well-formed chart.
	ErrInvalid = chartfile.ErrInvalid
	// ErrMissingDependency marks a chart that declares a dependency and does not hold it.
	ErrMissingDependency = discover.ErrMissingDependency
	// ErrTooLarge marks a chart that is past a limit on its size, its files or its subcharts.
	ErrTooLarge = chartfile.ErrLimit
	// ErrTemplate marks a template that does not parse or does not run.
	ErrTemplate = render.ErrTemplate
	// ErrSyntax marks a file of crds/, or the output of a template, that is not YAML.
	ErrSyntax = manifest.ErrSyntax
	// ErrNeedsCRDValues marks a template that makes CRDs and does not run with the CRD values.
	ErrNeedsCRDValues = splitter.ErrNeedsCRDValues
	// ErrName marks a name that the companion cannot have.
	ErrName = split.ErrName
	// ErrRunaway marks a chart whose rendering went past a limit of time, memory or stack.
	ErrRunaway = render.ErrLimit
	// ErrCrashed marks a worker that ended in the middle of a chart for any other reason.
	ErrCrashed = worker.ErrCrashed
)
