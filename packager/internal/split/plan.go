package split

// plan is what the generated templates know about a chart. Both charts carry it as JSON.
type plan struct {
	// ParentRef and CompanionRef are the charts as helm install takes them.
	ParentRef    string `json:"parentRef"`
	CompanionRef string `json:"companionRef"`
	// Charts are the instances that hold CRDs, and those above them, top first.
	Charts []planChart `json:"charts"`
	// Follows is the instance whose condition the companion's falls back to.
	Follows string `json:"follows"`
	// Groups are the API groups. Only, if not empty, restricts the chart to some.
	Groups []string `json:"groups"`
	Only   []string `json:"only,omitempty"`
	// Static are the CRDs that upstream has in crds/.
	Static []planStatic `json:"static,omitempty"`
	// Folders are the generated charts that deliver crds/.
	Folders []planFolder `json:"folders,omitempty"`
	// Tied are the CRDs of the companion's set that cannot be files in crds/.
	Tied []Tied `json:"tied,omitempty"`
	// Guarded are the CRDs that upstream can template. With GuardOwned there
	// may be others, because values name them.
	Guarded    []string `json:"guarded,omitempty"`
	GuardOwned bool     `json:"guardOwned,omitempty"`
	// Added are the keys that the split adds to the parent's values.
	Added []string `json:"added"`
	// Random: a template that makes CRDs calls a random function.
	Random bool `json:"random,omitempty"`
	Strip  bool `json:"strip,omitempty"`
}

type planChart struct {
	ID         string   `json:"id"`
	Parent     string   `json:"parent"`
	Name       string   `json:"name"`
	Conditions []string `json:"conditions,omitempty"`
	Tags       []string `json:"tags,omitempty"`
}

type planStatic struct {
	Name  string `json:"name"`
	Group string `json:"group"`
	Chart string `json:"chart"`
	// From is upstream's file, and Copy the file in the source chart.
	From string `json:"from"`
	Copy string `json:"copy"`
}

type planFolder struct {
	// Path leads to the chart through .Subcharts: from the parent if it has a
	// Key, which is its name under the folders value, and else from the companion.
	Path   []string `json:"path"`
	Key    string   `json:"key,omitempty"`
	Groups []string `json:"groups"`
	// Chart is the instance whose crds/ it holds, and Conditions upstream's for it.
	Chart      string   `json:"chart"`
	Conditions []string `json:"conditions,omitempty"`
	// InSet: it belongs to the companion's own set. OnceOnly: it is delivered
	// only under installOnce=true.
	InSet    bool `json:"inSet,omitempty"`
	OnceOnly bool `json:"onceOnly,omitempty"`
}

// Tied is a CRD that installOnce=true cannot deliver.
type Tied struct {
	Name  string `json:"name"`
	Group string `json:"group"`
	Why   string `json:"why"`
}

// upstream is what the companion needs to imitate the parent.
type upstream struct {
	Values    map[string]any           `json:"values"`
	Charts    map[string]upstreamChart `json:"charts"`
	Templates []upstreamTemplate       `json:"templates"`
}

type upstreamChart struct {
	// Chart is the value of .Chart, and Files the nested chart that holds .Files.
	Chart map[string]any `json:"chart"`
	Files string         `json:"files,omitempty"`
	// Values are the defaults of a subchart that upstream.Values lacks.
	Values map[string]any `json:"values,omitempty"`
}

type upstreamTemplate struct {
	Chart     string `json:"chart"`
	Source    string `json:"source"`
	Path      string `json:"path"`
	BasePath  string `json:"basePath"`
	MakesCRDs bool   `json:"makesCRDs,omitempty"`
	// HideAPIs: it asks the cluster only whether its own CRDs are there.
	HideAPIs bool `json:"hideAPIs,omitempty"`
}
