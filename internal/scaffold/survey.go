package scaffold

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/crdsplit/crdsplit/internal/transport"
	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager/source"
)

// survey collects what the files say.
type survey struct {
	opts    Options
	visited map[string]bool
	uses    []use
	gaps    []Gap

	// These wait until all files are read.
	helmReleases []helmRelease
	fluxSources  map[sourceRef][]*fluxSource
	helmfiles    []*helmfile
}

func newSurvey(opts Options) *survey {
	if opts.HelmRepository == nil {
		opts.HelmRepository = func(string) string { return "" }
	}
	return &survey{opts: opts, visited: map[string]bool{}, fluxSources: map[sourceRef][]*fluxSource{}}
}

// reference is a chart as one of the files names it.
type reference struct {
	// repo is a URL, which may hold a login.
	chart, repo word
	// wanted is the version or the range that is asked for. Empty means the newest.
	wanted word
	// running is the version that a lock file or an object's status gives, if any.
	running word
	// login is set if the file has a login for the repository.
	login bool
}

// use is a reference that has been checked, and that holds no secret.
type use struct {
	origin     Origin
	name, repo string
	// versions are those known to be in use. Where there are none, versionRange is what the file asks for, and is
	// empty for the newest.
	versions     []*semver.Version
	versionRange string
	// loginHost is set if the repository needs a login.
	loginHost string
}

func (s *survey) leaveOut(origin Origin, reason error) {
	s.gaps = append(s.gaps, Gap{origin, reason.Error()})
}

// add records a reference as a use.
func (s *survey) add(origin Origin, ref reference) error {
	if templated(ref.chart, ref.repo, ref.wanted) {
		return errTemplated
	}
	address, hadLogin, err := publicAddress(ref.repo)
	if err != nil {
		return err
	}
	u := use{origin: origin, name: string(ref.chart)}
	if address.Scheme == "oci" {
		// In a registry, a chart's name may carry a part of the path.
		address = address.JoinPath(path.Dir(u.name))
		u.name = path.Base(u.name)
	}
	u.repo = strings.TrimRight(address.String(), "/")
	if hadLogin || ref.login {
		u.loginHost = address.Host
	}

	for _, text := range []word{ref.wanted, ref.running} {
		if version := exactVersion(text); version != nil {
			u.versions = append(u.versions, version)
		}
	}
	if len(u.versions) == 0 && ref.wanted != "" && ref.wanted != "*" {
		u.versionRange = string(ref.wanted)
		if _, err := semver.NewConstraint(u.versionRange); err != nil {
			return fmt.Errorf("%q is no version or range; add its entry by hand", u.versionRange)
		}
	}
	s.uses = append(s.uses, u)
	return nil
}

// addLocal records a chart's folder or archive on this machine. The folder around it is its repository.
func (s *survey) addLocal(ctx context.Context, origin Origin, path string) error {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	client, err := source.NewClient(source.Options{})
	if err != nil {
		return err
	}
	charts, err := client.Resolve(ctx, source.Ref{Chart: absolute}, 1)
	if err != nil {
		return fmt.Errorf("its chart cannot be read: %w", err)
	}
	u := use{origin: origin, name: charts[0].Name, repo: s.opts.relative(filepath.Dir(absolute))}
	if version, err := semver.NewVersion(charts[0].Version); err == nil {
		u.versions = append(u.versions, version)
	}
	s.uses = append(s.uses, u)
	return nil
}

// publicAddress returns a repository's URL without its login and its query, which is often a token, and reports
// whether it had either. Its errors never repeat the URL.
func publicAddress(repo word) (address *url.URL, hadLogin bool, err error) {
	parsed, err := url.Parse(string(repo))
	if err != nil || parsed.Host == "" || transport.CheckAddress(string(repo)) != nil {
		return nil, false, errors.New("the URL of its repository is missing or not valid; add its entry by hand")
	}
	if isHelmGit(parsed) {
		return nil, false, errors.New("it comes from Git through the helm-git plugin; " +
			"if its versions are tagged, add an entry with the repo git+URL//PATH")
	}
	address = &url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: parsed.Path, RawPath: parsed.RawPath}
	switch parsed.Scheme {
	case "https", "http", "oci", "git+https", "git+http":
		return address, parsed.User != nil || parsed.RawQuery != "", nil
	case "git+ssh":
		// The user of an SSH address, usually "git", is a part of the address.
		if parsed.User != nil {
			address.User = url.User(parsed.User.Username())
		}
		return address, false, nil
	}
	return nil, false, fmt.Errorf("crdsplit cannot read a repository at %s://", parsed.Scheme)
}

// isHelmGit is true of git+URL@PATH?ref=TAG, which is how that plugin spells a repository.
func isHelmGit(address *url.URL) bool {
	hasPluginParts := strings.Contains(address.Path, "@") || address.Query().Has("ref")
	return strings.HasPrefix(address.Scheme, "git+") && hasPluginParts
}

// exactVersion returns nil for a range, which "1.2" is to Helm.
func exactVersion(text word) *semver.Version {
	// A registry's tag spells "+" as "_".
	spelled := strings.ReplaceAll(strings.TrimLeft(string(text), "= "), "_", "+")
	version, err := semver.StrictNewVersion(strings.TrimPrefix(spelled, "v"))
	if err != nil {
		return nil
	}
	return version
}

// inRegistry reads oci://HOST/PATH/NAME, with a tag or a digest if it has one.
func inRegistry(address word) reference {
	text := strings.TrimRight(string(address), "/")
	repo, last := path.Split(text)
	last, _, _ = strings.Cut(last, "@sha256:")
	name, tag, _ := strings.Cut(last, ":")
	if repo == oci.Scheme || transport.CheckAddress(text) != nil {
		// What looked like a name may be the host, or a part of a password.
		return reference{}
	}
	return reference{chart: word(name), repo: word(repo), wanted: word(tag)}
}

// asRegistry gives a registry's address the scheme that helmfile and Argo CD leave out.
func asRegistry(address word) word {
	if strings.Contains(string(address), "://") {
		return address
	}
	return oci.Scheme + address
}

// gitRepository spells a folder of a Git repository as crdsplit.yaml does.
func gitRepository(repository, folder word) word {
	return "git+" + word(strings.TrimRight(string(repository), "/")+"/"+path.Join("/", string(folder)))
}

// unknownInGit explains why a folder in Git gives no entry, and how to write one.
func unknownInGit(repository, folder word) error {
	repo := "git+URL//PATH"
	address, _, err := publicAddress(gitRepository(repository, folder))
	if err == nil && !templated(repository, folder) {
		repo = address.String()
	}
	return fmt.Errorf("it comes from Git, where the chart's name and version cannot be seen from here; "+
		"if it is a chart with tagged versions, add an entry with the repo %s", repo)
}
