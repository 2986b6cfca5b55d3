// A plotly figure that follows its container's width and the page's theme.
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { useHost } from "./context";
import type { Figure } from "./model/payload";

interface PlotlyElement extends HTMLDivElement {
  layout: { xaxis: { range: [number, number] } };
  on(event: string, listener: () => void): void;
  removeAllListeners(event: string): void;
}

interface Props {
  figure: Figure;
  width: number;
  onRange?(range: [number, number]): void;
}

const CONFIG = { displayModeBar: false, showTips: false, doubleClick: "reset" };
const TRANSPARENT_BACKGROUND = { paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)" };
const AXIS = { gridcolor: "rgba(128,128,128,.18)", zeroline: false, automargin: true };
const PLOTLY_TEMPLATE = {
  layout: {
    font: { size: 11 },
    margin: { l: 44, r: 8, t: 8, b: 24 },
    colorway: ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"],
    hoverlabel: { bgcolor: "#fff", font: { color: "#111" } },
    xaxis: AXIS,
    yaxis: AXIS,
  },
};

export function Chart({ figure, width, onRange }: Props) {
  const host = useHost();
  const ref = useRef<PlotlyElement>(null);
  const [failure, setFailure] = useState("");
  // Each payload has new objects, so compare figures by value to avoid redrawing them.
  const serializedFigure = useMemo(() => JSON.stringify(figure), [figure]);
  const height = (figure.layout.height as number | undefined) ?? 300;
  useEffect(() => {
    const graph = ref.current as PlotlyElement;
    const reportRange = () => onRange?.([...graph.layout.xaxis.range]);
    let isCurrent = width > 0;
    const drawChart = async () => {
      const plotly = await host.loadPlotly();
      if (!isCurrent) return;
      // plotly.js mutates its layout argument.
      const layout = {
        ...structuredClone(figure.layout),
        template: PLOTLY_TEMPLATE,
        ...TRANSPARENT_BACKGROUND,
        width,
        height,
      };
      await plotly.react(graph, figure.data, layout, CONFIG);
      graph.removeAllListeners("plotly_relayout");
      graph.on("plotly_relayout", reportRange);
      reportRange();
    };
    drawChart().catch((error) => setFailure(`The chart could not be drawn: ${error}`));
    return () => void (isCurrent = false);
  }, [serializedFigure, width]);
  useEffect(() => {
    const graph = ref.current as PlotlyElement;
    return () =>
      void host.loadPlotly().then(
        (plotly) => plotly.purge(graph),
        () => undefined,
      );
  }, []);
  return (
    <div class="cl-chart" style={{ height: `${height}px` }}>
      {failure && <p class="cl-note cl-bad">{failure}</p>}
      <div ref={ref} />
    </div>
  );
}
