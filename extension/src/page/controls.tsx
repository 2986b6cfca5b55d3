// The control panel. The kernel responds to each change with a new page.
import { useRef, useState } from "preact/hooks";
import { useHost } from "../context";
import type { Control } from "../model/payload";

type Values = Record<string, Control["value"]>;

export function Controls({ controls }: { controls: Control[] }) {
  const { sendRequest } = useHost();
  // Values are displayed optimistically until the kernel responds.
  const [pendingValues, setPendingValues] = useState<Values>({});
  const [errorMessage, setErrorMessage] = useState("");
  const queue = useRef<{ next?: Values; busy: boolean }>({ busy: false }).current;

  /** One request at a time: a dragged slider sends only its latest value. */
  const changeValue = async (name: string, value: Control["value"]) => {
    setPendingValues((values) => ({ ...values, [name]: value }));
    queue.next = { ...queue.next, [name]: value };
    if (queue.busy) return;
    queue.busy = true;
    while (queue.next) {
      const values = queue.next;
      queue.next = undefined;
      await sendRequest?.("adjust", { values }).then(
        () => setErrorMessage(""),
        (error: Error) => setErrorMessage(error.message),
      );
    }
    queue.busy = false;
    setPendingValues({});
  };
  return (
    <>
      <fieldset class="cl-controls" disabled={!sendRequest} aria-label="Settings">
        {controls.map((control) => (
          <ControlField
            key={control.name}
            control={{ ...control, value: pendingValues[control.name] ?? control.value }}
            onChange={changeValue}
          />
        ))}
      </fieldset>
      {!sendRequest && <p class="cl-muted">Run the cell to move these controls.</p>}
      {errorMessage && (
        <p class="cl-note cl-bad" role="alert">
          {errorMessage}
        </p>
      )}
    </>
  );
}

function ControlField({
  control,
  onChange,
}: {
  control: Control;
  onChange(name: string, value: Control["value"]): void;
}) {
  const { name, label, value, options, range } = control;
  return (
    <label>
      <span>
        {label} {range && <b class="cl-end">{value.toLocaleString("en-US")}</b>}
      </span>
      {options ? (
        <select
          value={String(value)}
          onChange={(event) => onChange(name, event.currentTarget.value)}
        >
          {options.map((option) => (
            <option key={option}>{option}</option>
          ))}
        </select>
      ) : range ? (
        <input
          type="range"
          min={range[0]}
          max={range[1]}
          step={range[2]}
          value={Number(value)}
          onInput={(event) => onChange(name, +event.currentTarget.value)}
        />
      ) : typeof value === "boolean" ? (
        <input
          type="checkbox"
          checked={value}
          onChange={(event) => onChange(name, event.currentTarget.checked)}
        />
      ) : (
        <input value={value} onChange={(event) => onChange(name, event.currentTarget.value)} />
      )}
    </label>
  );
}
