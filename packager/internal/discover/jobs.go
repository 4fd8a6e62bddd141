package discover

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/discover/analysis"
	"github.com/crdsplit/crdsplit/packager/internal/discover/commands"
	"github.com/crdsplit/crdsplit/packager/internal/render"
	"github.com/crdsplit/crdsplit/packager/internal/valuetree"
)

// Job is a Job, or another object that runs to its end, which applies or deletes CRDs by itself.
// No switch reaches it, and the keep policy does not stop it.
type Job struct {
	// File is its template, counted from the top chart.
	File string `json:"file"`
	// Kind is Job, CronJob or Pod.
	Kind string `json:"kind"`
	// Applies and Deletes say what it does to CRDs. At least one is set.
	Applies bool `json:"applies"`
	Deletes bool `json:"deletes"`
	// Default tells whether the default values run it.
	Default bool `json:"default"`
	// Off lists settings, as key=value, of which any one turns it off.
	Off []string `json:"turnedOffBy,omitempty"`
	// Foreign tells whether the CRDs that it applies are other than those that the chart delivers.
	Foreign bool `json:"foreignCRDs"`
}

var (
	jobKinds = []string{"Job", "CronJob", "Pod"}
	// shellFile matches the name of a script that a command runs.
	shellFile = regexp.MustCompile(`[\w.-]+\.(?:sh|bash)\b`)
)

// jobs reads the chart's Jobs for what they run. It reads each one's sketch, which shows a Job
// that is off, together with its default render, which shows the commands that come from values.
func (f *finder) jobs() []Job {
	rendered := map[Ref][]render.Object{}
	for _, object := range f.inv.Default.Objects {
		if slices.Contains(jobKinds, object.Kind) {
			rendered[refOf(object.From)] = append(rendered[refOf(object.From)], object)
		}
	}
	var jobs []Job
	for _, script := range f.program.Scripts {
		if rendered[script.Ref] == nil && !script.Has(analysis.MentionsJob) {
			continue
		}
		documents := jobDocuments(script)
		for _, instance := range f.inv.Instances {
			if instance.Chart == script.Chart {
				jobs = append(jobs, f.jobsOf(instance, script, documents, rendered[script.Ref])...)
			}
		}
	}
	return jobs
}

func jobDocuments(script *analysis.Script) []analysis.Document {
	var documents []analysis.Document
	for _, document := range script.Sketch().Documents() {
		if slices.ContainsFunc(document.Kinds, func(kind string) bool { return slices.Contains(jobKinds, kind) }) {
			documents = append(documents, document)
		}
	}
	return documents
}

// jobsOf returns the Jobs of one instance of a script that act on CRDs.
func (f *finder) jobsOf(
	instance *Instance, script *analysis.Script, documents []analysis.Document, rendered []render.Object,
) []Job {
	running := f.runningJobs(instance, script, rendered)
	var jobs []Job
	for _, document := range documents {
		text := document.Text
		if len(rendered) == 0 {
			text += defaultCommands(script, document)
		}
		job := f.readJob(instance, script, document.Kinds[0], strings.Join(document.Names, " "), text)
		ways := instance.waysTo(script, document.Guard)
		job.Off = switchesOff(ways)
		job.Default = f.breaksByDefault(instance, script) && f.isMetByDefault(instance, ways)
		// A loop can make several Jobs of one document, and a sole document must have made them all.
		running = slices.DeleteFunc(running, func(other Job) bool {
			isSame := len(documents) == 1 || other.Applies && job.Applies || other.Deletes && job.Deletes
			if isSame {
				job.absorb(other)
			}
			return isSame
		})
		if job.Applies || job.Deletes {
			jobs = append(jobs, job)
		}
	}
	return append(jobs, running...)
}

// commandValue matches the name of a value that holds a command, its arguments or a script.
var commandValue = regexp.MustCompile(`(?i)(command|cmd|args|arguments|script)s?$`)

// defaultCommands returns the commands in the default values that a document reads, as those of a container.
func defaultCommands(script *analysis.Script, document analysis.Document) string {
	var words []string
	for _, path := range document.Reads() {
		if commandValue.MatchString(path[len(path)-1]) {
			words = append(words, valuetree.Strings(valuetree.At(script.Chart.Helm.Values, path))...)
		}
	}
	if len(words) == 0 {
		return ""
	}
	return "\ncommand:\n- |\n  " + strings.ReplaceAll(strings.Join(words, " "), "\n", "\n  ")
}

// absorb adds to a Job, as its sketch shows it, what its render shows.
func (j *Job) absorb(running Job) {
	j.Applies = j.Applies || running.Applies
	j.Deletes = j.Deletes || running.Deletes
	j.Foreign = j.Foreign || running.Foreign
	j.Default = true
}

// runningJobs returns the Jobs that the default values render, and that act on CRDs.
func (f *finder) runningJobs(instance *Instance, script *analysis.Script, rendered []render.Object) []Job {
	// A Job that runs while the chart's own CRDs are off must bring others.
	ownAreOff := len(f.inv.Known) > 0 && !slices.ContainsFunc(f.inv.Default.Objects, render.Object.IsCRD)
	var jobs []Job
	for _, object := range rendered {
		if object.From.Instance != instance.ID {
			continue
		}
		job := f.readJob(instance, script, object.Kind, object.Name(), object.Text)
		job.Default = true
		job.Foreign = job.Foreign || job.Applies && ownAreOff
		if job.Applies || job.Deletes {
			jobs = append(jobs, job)
		}
	}
	return jobs
}

// readJob says what the text of a Job does, with the shell scripts of the chart that it names.
func (f *finder) readJob(instance *Instance, script *analysis.Script, kind, name, text string) Job {
	program := commands.Of(text)
	for _, file := range shellFile.FindAllString(program, -1) {
		program += "\n" + f.shellScript(script, file)
	}
	effect := commands.Judge(program, script.File+" "+name)
	return Job{
		File:    instance.Location(script.File),
		Kind:    kind,
		Applies: effect.Applies,
		Deletes: effect.Deletes,
		Foreign: effect.Downloads,
	}
}

// shellScript returns a file of the script's chart, or a key of one of its ConfigMaps, by name.
func (f *finder) shellScript(from *analysis.Script, name string) string {
	for _, file := range from.Chart.Helm.Files {
		if path.Base(file.Name) == name {
			return string(file.Data)
		}
	}
	for _, script := range f.program.Scripts {
		if script.Chart != from.Chart || !bytes.Contains(script.Source(), []byte(name)) {
			continue
		}
		for _, document := range script.Sketch().Documents() {
			if text := commands.Block(document.Text, name); text != "" {
				return text
			}
		}
	}
	return ""
}

// breaksByDefault tells whether a template needs values, so that a render says nothing about it.
func (f *finder) breaksByDefault(instance *Instance, script *analysis.Script) bool {
	return slices.ContainsFunc(f.inv.Default.Templates, func(output render.Output) bool {
		stopped := output.Err != nil || output.Refusal != ""
		return stopped && output.Instance == instance.ID && output.File == script.File
	})
}

// isMetByDefault tells whether an enabled instance meets one of the ways with the default values.
func (f *finder) isMetByDefault(instance *Instance, ways analysis.Ways) bool {
	isUnmet := func(setting valuetree.Setting) bool { return !f.holdsByDefault(instance, setting) }
	return slices.ContainsFunc(ways, func(way []valuetree.Setting) bool {
		return !slices.ContainsFunc(way[len(instance.switchOn()):], isUnmet)
	})
}

// switchesOff returns the opposite of each boolean setting that all the ways need, innermost first.
func switchesOff(ways analysis.Ways) []string {
	var switches []string
	for _, setting := range slices.Backward(ways[0]) {
		on, isBoolean := setting.Value.(bool)
		isSame := func(other valuetree.Setting) bool { return other.String() == setting.String() }
		lacksIt := func(way []valuetree.Setting) bool { return !slices.ContainsFunc(way, isSame) }
		opposite := valuetree.Setting{Path: setting.Path, Value: !on}.String()
		if isBoolean && !slices.ContainsFunc(ways, lacksIt) && !slices.Contains(switches, opposite) {
			switches = append(switches, opposite)
		}
	}
	return switches
}
