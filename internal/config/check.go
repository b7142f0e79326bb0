package config

import (
	"encoding/base64"
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/config/document"
)

// File is a file as it was read, in any encoding.
type File struct {
	Name string
	Data []byte
	// InDirectory is true if the user named a directory above the file, which may then be any other tool's.
	InDirectory bool
}

// Source is a file that has been parsed.
type Source struct {
	Name      string
	Documents []*document.Node
	Faults    []document.Fault
}

// Parse reads the file's documents.
func (f File) Parse() Source {
	documents, faults := document.Read(f.Data)
	return Source{f.Name, documents, faults}
}

// Report is what Check makes of some files.
type Report struct {
	// Config is what Fairlead would load if the files were applied to its namespace.
	Config *Config
	// Problems are in order of file and line.
	Problems []Problem
	// Objects counts the configuration objects and the LoadBalancer Services that were checked.
	Objects int
}

// Failed reports whether any problem is an error.
func (r Report) Failed() bool { return Failed(r.Problems) }

// Check is Load for files. It also stands in for the API server's checks, and looks at what Services ask for.
func Check(namespace string, files []File) Report {
	sources := make([]Source, len(files))
	for i, file := range files {
		sources[i] = file.Parse()
	}
	return CheckSources(namespace, sources)
}

// CheckSources is Check for files that have been parsed.
func CheckSources(namespace string, files []Source) Report {
	l := newLoader(namespace, Memory{})
	l.offline, l.passwords = true, map[string]Password{}
	var services []*object
	for _, file := range files {
		services = append(services, l.addFile(file)...)
	}
	cfg := l.load().config(Memory{})
	checkServices(services, cfg)

	report := Report{Config: cfg, Objects: len(services)}
	for _, o := range l.objects {
		if slices.Contains(configKinds, o.Kind) {
			report.Objects++
		}
	}
	l.objects = append(l.objects, services...)
	report.Problems = l.problems()
	slices.SortStableFunc(report.Problems, ByPlace)
	return report
}

// addFile takes in a file's configuration, and returns its LoadBalancer Services.
func (l *loader) addFile(file Source) (services []*object) {
	whole := &object{place: place{file: file.Name}, ignored: true}
	l.objects = append(l.objects, whole)
	nodes, faults := file.Documents, file.Faults
	for _, f := range faults {
		whole.fault(whole.place, f)
	}
	if len(nodes)+len(faults) == 0 {
		whole.warn("", NoEffect, "there are no documents in it", "")
	}
	for _, n := range nodes {
		o := &object{Ref: RefOf(n), node: n, place: whole.place}
		switch core := n.Get("apiVersion").String() == "v1"; {
		case core && o.Kind == KindConfigMap:
			l.addConfigMapFile(o)
		case core && o.Kind == KindSecret:
			l.addSecretFile(o)
		case core && o.Kind == KindService:
			if n.Get("spec", "type").String() == "LoadBalancer" {
				services = append(services, o)
			}
		default:
			l.addDocument(n, whole.place, nil)
		}
	}
	return services
}

func (l *loader) addConfigMapFile(cm *object) {
	label := cm.node.Get("metadata", "labels", v1alpha1.ConfigLabel)
	if label != nil && label.Type != document.String {
		cm.fail("metadata.labels", document.WrongType, "the value of "+v1alpha1.ConfigLabel+" is not a string",
			`write "true", in quotes`)
	}
	var values []configValue
	seen := map[string]bool{}
	for _, f := range cm.node.Get("data").Entries() {
		switch {
		case label != nil && f.Value.Type != document.String:
			cm.fail("data", document.WrongType, "the value of "+document.Quote(f.Key)+" is not a string",
				"put | after the colon, and indent the documents below it")
		case label != nil && seen[f.Key]:
			cm.fail("data", document.DuplicateKey, "duplicate key "+document.Quote(f.Key), "rename one")
		default:
			values = append(values,
				configValue{f.Key, f.Value.String(), place{cm.place.file, f.Value.Line, !f.Value.Literal}})
		}
		seen[f.Key] = true
	}
	l.addConfigMap(cm, label != nil, values)
}

func (l *loader) addSecretFile(secret *object) {
	if secret.Namespace != "" && secret.Namespace != l.namespace {
		return
	}
	if plain := secret.node.Get("stringData", "password"); plain != nil {
		l.passwords[secret.Name] = Password(plain.String())
	} else if encoded := secret.node.Get("data", "password"); encoded != nil {
		// A value that is not base64 is sealed or still a placeholder, and says nothing of what the cluster will hold.
		if decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded.String())); err == nil {
			l.passwords[secret.Name] = Password(decoded)
		}
	}
}
