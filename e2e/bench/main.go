// Command bench measures Fairlead in the lab, beside keepalived and MetalLB, and prints a table of the figures.
package main

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// A scenario measures some figures in labs of its own.
type scenario struct {
	name string
	// alone is for one that loads the machine, or whose figures others' load could improve. The rest mostly wait, and
	// run side by side: that can only lengthen what they time.
	alone bool
	run   func(*bench)
}

// settings are the command line's.
type settings struct {
	runs    int
	soak    time.Duration
	metalLB string
	kubeVIP string
}

// scenarios lists them in the table's order. The longest come early, so that they do not end up running last.
func scenarios(s settings) []scenario {
	return slices.Concat(
		soakScenarios(),
		outageScenarios(),
		rivalScenarios(s),
		restartScenarios(),
		moveScenarios(),
		departureScenarios(s),
		deadPodScenarios(s),
		handOverScenarios(s),
		controlPlaneScenarios(s),
		bgpScenarios(),
		rebootScenarios(s),
		costScenarios(s),
		scaleScenarios(s),
		sharingScenarios(),
		clusterScenarios(),
	)
}

func main() {
	if slices.Equal(os.Args[1:], []string{wakeArgument}) {
		onlyWake()
	}
	var s settings
	flag.IntVar(&s.runs, "runs", 20, "runs of each outage; slower scenarios make a half or a quarter as many")
	flag.DurationVar(&s.soak, "soak", 10*time.Minute,
		"time under packet loss; the API outage lasts 3/10 of it, load and idling 1/10")
	flag.StringVar(&s.metalLB, "metallb", "",
		"also measure the MetalLB in this `folder`, which has controller, speaker and crds/")
	flag.StringVar(&s.kubeVIP, "kube-vip", "", "also measure the kube-vip binary in this `folder`")
	only := regexp.MustCompile("")
	flag.TextVar(only, "only", regexp.MustCompile(""), "run only the scenarios whose names match this `regexp`")
	parallel := flag.Int("parallel", 3, "scenarios that may run side by side")
	list := flag.Bool("list", false, "list the scenarios, and run none")
	flag.Parse()

	chosen := slices.DeleteFunc(scenarios(s), func(sc scenario) bool { return !only.MatchString(sc.name) })
	switch {
	case flag.NArg() > 0:
		misuse("unexpected argument %q; choose scenarios with --only", flag.Arg(0))
	case s.runs < 1 || *parallel < 1 || s.soak <= 0:
		misuse("--runs, --parallel and --soak must be above zero")
	case len(chosen) == 0:
		misuse("no scenario matches %q; --list names them", only)
	case *list:
		for _, sc := range chosen {
			fmt.Println(sc.name)
		}
		return
	}
	if err := checkMetalLB(&s); err != nil {
		misuse("--metallb: %v", err)
	}
	if err := checkKubeVIP(&s); err != nil {
		misuse("--kube-vip: %v", err)
	}
	lab.Isolate("keepalived", "bird", "frr")
	if !runAll(chosen, s, *parallel) {
		os.Exit(1)
	}
}

func misuse(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "bench: "+format+"\n", args...)
	os.Exit(2)
}

// runAll prints the table, and reports whether every scenario reached its end.
func runAll(chosen []scenario, s settings, parallel int) bool {
	began := time.Now()
	results := make([][]row, len(chosen))
	ok := true
	for _, alone := range []bool{false, true} {
		var group errgroup.Group
		if group.SetLimit(parallel); alone {
			group.SetLimit(1)
		}
		for i, sc := range chosen {
			if sc.alone == alone {
				group.Go(func() (err error) {
					results[i], err = runOne(sc, s)
					return err
				})
			}
		}
		ok = group.Wait() == nil && ok
	}
	printTable(os.Stdout, slices.Concat(results...), time.Since(began))
	return ok
}

func runOne(sc scenario, s settings) ([]row, error) {
	began := time.Now()
	b := &bench{settings: s}
	var log bytes.Buffer
	if lab.Run(&log, func(t lab.T) { b.T = t; sc.run(b) }) {
		fmt.Fprintf(os.Stderr, "%s took %v\n", sc.name, time.Since(began).Round(time.Second))
		return b.rows, nil
	}
	fmt.Fprintf(os.Stderr, "%s: %s", sc.name, &log)
	return append(b.rows, row{figure: sc.name, measured: "FAILED"}), fmt.Errorf("%s failed", sc.name)
}
